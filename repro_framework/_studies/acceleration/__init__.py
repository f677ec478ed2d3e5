"""How the gradients that a method needs, and its deviation, grow as eps shrinks."""
