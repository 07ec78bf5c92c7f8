"""What both jobs and reading apps share. Imports neither `training` nor `streaming`."""
