"""What people have told whyred, and what it must remember for longer than its windows."""
