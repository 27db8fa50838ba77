"""An answer as people read it: in the terminal and as HTML, with the style of all charts."""
