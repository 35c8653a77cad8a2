"""The report: one HTML file that holds its own data, styles and scripts.

`recording` keeps a run's rows. `overview` and `sensor` work out what the page says, and `page` assembles it.
"""
