"""Figures that the FCM paper reports. None of them was measured by this project."""

TABLE_I = {
    # 2D VGG (from MINC), Angular Filter, FCM: accuracy on 128x128 patches of the real dataset.
    "fabric": (0.59, 0.65, 0.88),
    "foliage": (0.88, 0.92, 0.97),
    "fur": (0.70, 0.78, 0.82),
    "glass": (0.69, 0.65, 0.83),
    "leather": (0.80, 0.91, 0.92),
    "metal": (0.66, 0.73, 0.82),
    "paper": (0.49, 0.60, 0.82),
    "plastic": (0.45, 0.50, 0.71),
    "sky": (0.98, 0.98, 0.95),
    "stone": (0.81, 0.87, 0.92),
    "water": (0.87, 0.92, 0.94),
    "wood": (0.62, 0.73, 0.85),
    "average": (0.71, 0.77, 0.86),
}
TABLE_I_COLUMNS = ("Paper: 2D VGG", "Paper: Angular Filter", "Paper: FCM")

FIGURE_5 = {
    # FCM's mean accuracy. The text gives each as a gain over the Angular Filter's 77%.
    "views": {3: 0.7935, 5: 0.8358, 7: 0.86, 9: 0.8652},
    "layers": {2: 0.8418, 4: 0.86, 6: 0.8626},
}
