"""The comment and the commit status of each open pull request."""
