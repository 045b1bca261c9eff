"""What lets a user's defence be checked, stored, run live and attacked."""
