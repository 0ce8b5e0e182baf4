"""Mean errors from Table 2 of Do et al., "Confidence in prediction" (2020), in its order."""

PAPER = "Confidence (SGD)"
COLUMNS = ("KNORA-U", "KNORA-E", "AdaBoost", "Sum rule", "RUSBoost", PAPER)

_ROWS = {
    "agrawal": ("Agrawal", 0.3293, 0.3440, 0.0494, 0.3293, 0.0545, 0.3280),
    "asset_f2": ("AssetNegotiation-F2", 0.0717, 0.0558, 0.0511, 0.1042, 0.0553, 0.0519),
    "asset_f3": ("AssetNegotiation-F3", 0.0656, 0.0560, 0.0531, 0.0905, 0.0589, 0.0525),
    "asset_f4": ("AssetNegotiation-F4", 0.0740, 0.0608, 0.0529, 0.1139, 0.0838, 0.0542),
    "bng_bridge": ("BNG-bridge", 0.3117, 0.3017, 0.2762, 0.3100, 0.3376, 0.2869),
    "bng_zoo": ("BNG-zoo", 0.0695, 0.0585, 0.0603, 0.0695, 0.1155, 0.0522),
    "chess_krvk": ("Chess-krvk", 0.3242, 0.2955, 0.6705, 0.3031, 0.7433, 0.2650),
    "dow_jones": ("DowJones", 0.0655, 7.0447e-4, 2.0024e-4, 0.0043, 0.6376, 0.0),
    "electricity": ("Electricity", 0.2192, 0.2024, 0.1561, 0.2126, 0.2297, 0.1893),
    "hyperplane": ("Hyperplane", 0.0281, 0.0128, 0.0279, 0.0276, 0.2542, 0.0049),
    "letter": ("Letter", 0.1089, 0.0617, 0.3460, 0.1395, 0.7147, 0.0507),
    "penbased": ("Penbased", 0.0435, 0.0097, 0.0424, 0.0895, 0.2966, 0.0122),
    "random_tree": ("RandomTree", 0.1248, 0.1179, 0.0793, 0.1236, 0.2529, 0.1053),
    "rbf": ("RBF", 0.0037, 8.7833e-4, 0.0475, 0.0257, 0.1682, 2.6667e-6),
    "sine": ("Sine", 0.0119, 0.0099, 0.0026, 0.0115, 0.0423, 0.0088),
    "skin_nonskin": ("Skin", 9.0047e-4, 5.1145e-4, 6.2979e-4, 0.0412, 0.0265, 4.7608e-4),
    "stagger": ("Stagger", 0.0, 0.0, 0.1116, 0.0, 0.1116, 0.0),
    "waveform": ("Waveform", 0.1591, 0.1518, 0.1610, 0.1594, 0.2622, 0.1364),
}

ERRORS = {name: dict(zip(COLUMNS, row[1:], strict=True)) for name, row in _ROWS.items()}


def title(name: str) -> str:
    return _ROWS[name][0] if name in _ROWS else name
