"""Statistics, figures and the report. It reads run folders and never imports torch."""
