"""The coordinator: hands trials to agents, and stores what comes back."""
