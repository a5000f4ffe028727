"""Where our code meets `datasets`. `table` lists the seams, and `binding` applies them at run time."""
