"""The results of CMS's search at 8 TeV, to set beside ours."""

# Table 1, after the fit, in the order of `CATEGORIES`.
YIELDS = {
    "ttH": (3.5, 5.9, 7.5, 4.5, 3.8, 5.2, 7.9, 0.8),
    "tt+lf": (17, 70, 152, 84, 111, 268, 737, 69),
    "tt+cc": (22, 66, 81, 85, 94, 161, 268, 40),
    "tt+b": (16, 44, 70, 47, 45, 80, 162, 14),
    "tt+bb": (43, 75, 69, 50, 48, 69, 84, 7.6),
    "tt+W/Z": (3.2, 4.4, 4.2, 5.1, 4.0, 6.9, 7.8, 2.3),
    "single t": (3.1, 5.3, 14, 5.9, 8.9, 13, 32, 3.1),
    "W/Z+jets": (0, 0.3, 0, 6, 0, 0, 0, 5),
}

# Table 3: the best mu, the observed limit, and the limits expected without a signal from -2 to +2 standard deviations.
RESULTS = {
    "SL": (1.7, 5.5, (2.1, 2.9, 4.2, 6.2, 9.1)),
    "DL": (1.0, 7.7, (3.4, 4.7, 6.9, 10.6, 15.8)),
    "Combined": (1.2, 4.2, (1.7, 2.3, 3.3, 4.9, 7.0)),
}
