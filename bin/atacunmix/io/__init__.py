"""Readers and writers. Every check on a user's file happens here."""
