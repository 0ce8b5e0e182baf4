"""A summary's facts as text for the terminal."""

from typing import Any

from consensa.cli.terminal import columns, printable
from consensa.files import names
from consensa.files.options import ANSWERS

Facts = dict[str, Any]
_MEMBERS_SHOWN = 30
_METRICS = {"error": "Error rate", "mae": "Mean absolute error"}


def text(facts: Facts, body: list[str]) -> str:
    blocks = [
        _headlines(facts),
        body or _members(facts),
        _tradeoff(facts.get("tradeoff", [])),
        _remarks(facts, bool(body)),
    ]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _headlines(facts: Facts) -> list[str]:
    rows = _some(facts["rows"], "row") if "rows" in facts else f"{_some(facts['seen'], 'row')} seen"
    if "labelled" in facts:
        rows += f" ({facts['labelled']:,} labelled)"
    classes = facts["classes"]
    task = f"{len(classes):,} classes ({names.some(classes, 10)})" if classes else "numbers"
    task = "open-ended answers" if facts.get("task") == ANSWERS else task
    method = f", method {facts['method']}" if facts.get("method", ANSWERS) != ANSWERS else ""
    lines = [f"{rows}, {_some(len(facts['members']), 'member')}, {task}{method}"]
    if "status" in facts:
        lines.insert(0, f"The blend is {_status(facts['status'])}")
    if facts.get("choice"):
        lines.append(f"Chose {facts['choice']['text']}")
    if any(figures := _figures(facts)):
        own = facts["performance"]
        words = "at fitting", "estimated now", f"measured on {_some(own['labels'], 'recent label')}"
        parts = [f"{figure} {word}" for figure, word in zip(figures, words, strict=True) if figure]
        lines.append(f"{_METRICS[own['metric']]}: {', '.join(parts)}")
    return lines + _decisions(facts)


def _figures(about: Facts) -> list[str]:
    """The loss at fitting, estimated and measured; empty where it is not known."""
    own = about.get("performance", {})
    form = ".1%" if own.get("metric") == "error" else ".4g"
    losses = (own.get(key) for key in ("at_fit", "estimated", "measured"))
    return ["" if loss is None else format(loss, form) for loss in losses]


def _decisions(facts: Facts) -> list[str]:
    if "threshold" in facts:
        return [f"Predicts {facts['classes'][1]} from a probability of {facts['threshold']:.4g}"]
    if "promise" not in facts:
        return []
    promise = facts["promise"]
    within = f"within an error rate of {100 * promise['max_error_rate']:g}%"
    if not promise["answered"]:
        return [f"No row can be answered {within}: allow more errors, or fit on more labels"]
    held_out = f"{promise['answered']:.1%} of held-out rows, with {promise['error']:.1%} wrong"
    lines = [f"Answering {within} accepts {held_out}"]
    if "accepted" in facts:
        lines.append(f"Accepted {facts['accepted'] / facts['rows']:.1%} of these rows")
        if facts.get("accepted_labelled"):
            lines[-1] += f", with {facts['accepted_wrong'] / facts['accepted_labelled']:.1%} wrong"
    return lines


def _members(facts: Facts) -> list[str]:
    """The largest shares, and every member that is or was in trouble."""
    ranked = sorted(facts["members"].items(), key=lambda item: -item[1]["share"])
    rows = [
        ["member", "share", "answered", "left out", "at fit", "estimated", "measured", "status"]
    ]
    for rank, (member, about) in enumerate(ranked):
        if rank < _MEMBERS_SHOWN or _status(about) not in ("", "healthy"):
            coverage = _coverage(about, facts.get("rows"))
            counts = [f"{about['share']:.1%}", coverage, _unused(about)]
            rows.append([member, *counts, *_figures(about), _status(about)])
    used = [i for i in range(len(rows[0])) if any(row[i] for row in rows[1:])]
    lines = columns([[row[i] for i in used] for row in rows], "".join("<>>>>>><"[i] for i in used))
    hidden = len(ranked) + 1 - len(rows)
    if hidden:
        unused = sum(sum(_unused_counts(about)) for _, about in ranked)
        lines.append(f"and {hidden:,} more, which --json lists")
        lines += [f"Values left out, of all members together: {unused:,}"] if unused else []
    return lines


def _tradeoff(plans: list[Facts]) -> list[str]:
    if not plans:
        return []
    rows = [list(plans[0]), *([_cell(value) for value in plan.values()] for plan in plans)]
    title = "What each budget buys on held-out rows, and each member alone (cost is for one row)"
    return [title, *columns(rows, "<".ljust(len(rows[0]), ">"))]


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _coverage(about: Facts, rows: int | None) -> str:
    if "answered" not in about:
        return ""
    return "all" if about["answered"] == rows else f"{about['answered']:,} of {rows:,}"


def _unused_counts(about: Facts) -> tuple[int, int]:
    """Missing values are not among these, since they show in the coverage."""
    counts = about.get("left_out", {})
    return counts.get("invalid", 0), counts.get("set_aside", 0)


def _unused(about: Facts) -> str:
    counts = zip(_unused_counts(about), ("invalid", "set aside"), strict=True)
    return ", ".join(f"{count:,} {why}" for count, why in counts if count)


def _status(about: Facts) -> str:
    if "earlier" in about:
        return f"healthy again; was {_status(about['earlier'])}"
    if about.get("status", "healthy") == "healthy":
        return about.get("status", "")
    return f"{about['status']} from row {about['since']}: {about['reason']}"


def _remarks(facts: Facts, without_table: bool) -> list[str]:
    members = facts["members"]
    by_reason: dict[str, list[str]] = {}
    for name, reason in facts["left_out"].items():
        by_reason.setdefault(reason, []).append(name)
    lines = [f"Left out {names.some(found)}: {why}" for why, found in by_reason.items()]
    gaps = [name for name, about in members.items() if about.get("answered") != facts.get("rows")]
    if gaps and (without_table or len(members) > _MEMBERS_SHOWN):
        least = min(members[name]["answered"] for name in gaps)
        lines.append(f"Answered only some rows, as few as {least:,}: {names.some(gaps)}")
    if facts.get("self_correct") == "warn":
        lines.append("Self-correction only warns: members are used whatever their status")
    lines += facts["notes"]
    if facts.get("unanswered"):
        lines.append(f"Rows that nobody answered, left empty: {facts['unanswered']:,}")
    lines += [f"Score: {name} {value:.6g}" for name, value in facts.get("score", {}).items()]
    if facts.get("wrote"):
        lines.append(f"Wrote {' and '.join(facts['wrote'].values())}")
    return lines


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
