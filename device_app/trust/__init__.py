"""How far the owner can trust their classifier, and what it should be taught next."""
