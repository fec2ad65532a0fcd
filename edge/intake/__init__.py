"""Takes objects in: from scanners, from an archive and from folders."""
