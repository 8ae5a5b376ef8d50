"""Real Gitea, and stand-ins for GitHub and GitLab."""
