"""Turns an audit's findings into edits, proves them on a copy of the project, and prices them."""
