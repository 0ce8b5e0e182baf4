"""One HTML page on a blend at work, and a summary for notebooks."""

from consensa.report.page import summary_html, write

__all__ = ["summary_html", "write"]
