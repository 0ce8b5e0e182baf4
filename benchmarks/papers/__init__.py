"""The experiments of Do et al. (2020), and one suggested by Kim et al. (2016)."""
