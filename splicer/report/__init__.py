"""The HTML report: what to draw is worked out here, and how in `templates/report`."""
