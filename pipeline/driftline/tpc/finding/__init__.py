"""Seeding and following, in waves that each start from the hits that earlier waves left."""
