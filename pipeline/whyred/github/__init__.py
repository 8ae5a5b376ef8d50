"""What GitHub Actions knows of its jobs: from its webhook, and imported from its API."""
