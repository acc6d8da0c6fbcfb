"""What the commands under apps/ have in common. Nothing here is slow to import."""
