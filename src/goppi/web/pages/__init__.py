"""The pages, one module for each part of the site. They call what the commands call."""
