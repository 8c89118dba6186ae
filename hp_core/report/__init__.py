"""Results as pandas tables, figures and one self-contained HTML page."""
