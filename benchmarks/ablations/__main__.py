"""Print the loss without each mechanism, over the loss with it. Above 1, it earns its place."""

import warnings

import numpy as np

from benchmarks import panels
from benchmarks.ablations import area, areas

# A case counts as helped or hurt if its loss moves by more than this share.
NOTICEABLE = 0.002
HEADER = ["switched off", "mean", "cases it helps", "hurts", "helps most", "hurts most", "guards"]


def line(names: list[str], ratios: np.ndarray) -> list[object]:
    helped, hurt = ratios > 1 + NOTICEABLE, ratios < 1 - NOTICEABLE
    extremes = [
        f"{ratios[k]:.3f} {names[k]}" if moved.any() else ""
        for moved, k in ((helped, ratios.argmax()), (hurt, ratios.argmin()))
    ]
    return [f"{np.exp(np.log(ratios).mean()):.4f}", helped.sum(), hurt.sum(), *extremes]


def main() -> None:
    parser = panels.arguments(__doc__)
    parser.add_argument("area", nargs="?", choices=areas(), help="without it, all areas")
    parser.add_argument("switches", nargs="*", help="without them, all of the area's")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if options.area and (unknown := set(options.switches) - set(area(options.area).SWITCHES)):
        known = ", ".join(area(options.area).SWITCHES)
        parser.error(f"{options.area} has no switch {unknown.pop()!r}; it has: {known}")
    loaded = panels.read(options.data, options.panels)
    for name in [options.area] if options.area else areas():
        module = area(name)
        cases = dict(module.cases(loaded, options.data))
        usual = np.array([case() for case in cases.values()])
        lines = []
        for switch in options.switches or module.SWITCHES:
            with module.SWITCHES[switch]:
                ratios = np.array([case() for case in cases.values()]) / usual
            promise = getattr(module, "GUARDS", {}).get(switch, "")
            lines.append([switch, *line(list(cases), ratios), promise])
        print(f"{name}: {len(cases)} cases\n")
        panels.table(HEADER, lines)


if __name__ == "__main__":
    main()
