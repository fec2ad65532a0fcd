"""The data folder. SQLite is its only source of truth; files are named by it, and only by it."""
