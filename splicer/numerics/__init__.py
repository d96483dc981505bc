"""Number formats and fragment layouts."""
