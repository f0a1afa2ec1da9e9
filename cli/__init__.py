"""Parsing and printing, one thin module a command group."""
