"""How far a person can trust their classifier, and which texts they should label next."""
