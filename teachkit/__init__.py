"""Two papers that learn what to look back at: `teachkit.sab` and `teachkit.sas`."""

__version__ = "0.3.0"
