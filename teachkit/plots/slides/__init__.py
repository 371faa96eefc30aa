"""The pictures that only slides show. A drawing fills the `room` that it is given, so that its text keeps its size."""
