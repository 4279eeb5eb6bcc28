"""One package a platform. A platform's objects never leave its package."""
