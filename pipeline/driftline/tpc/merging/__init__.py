"""From competing pieces to one list of hits for each track."""
