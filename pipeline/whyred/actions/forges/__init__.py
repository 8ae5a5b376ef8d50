"""GitHub, Gitea and GitLab, behind one interface."""
