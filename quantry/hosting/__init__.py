"""What the API and the workers share as long-running processes: settings, logs and lifetime."""
