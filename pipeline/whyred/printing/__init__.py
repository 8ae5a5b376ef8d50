"""Answers in words: for pages, terminals, and Markdown."""
