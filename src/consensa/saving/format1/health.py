"""Self-correction: what was normal, and a stream's evidence."""

from consensa.saving.format1.shared import Tree, renamed


def baseline(old: Tree) -> Tree:
    if old["type"] == "Norms":
        return old | renamed(
            old, peer_weights="voices", usual_distance="usual", likelihood_ratios="ratios"
        )
    return old | renamed(old, outputs="z", largest_spread="storm")


def monitor(old: Tree) -> Tree:
    if old["type"] == "CrowdWatch":
        return renamed(old, rows="rows", filter="state", hardship="hardship")
    return old | {
        "filter": old["state"],
        "labelled_filter": old["late"],
        "labels_outdated": old["outdated"],
        "window": [{"outputs": raw, "answered": answered} for raw, answered in old["recent"]],
        "audit": old["audit"] | {"mean_label": old["audit"]["truths"]},
        "incidents": [{"member": k, "value": case} for k, case in old["cases"].items()],
    }
