"""Pure functions from data to a plotly Figure. The same one serves a notebook, an explorer and a slide."""
