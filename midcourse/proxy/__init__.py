"""The server behind `midcourse serve`. The command is public; these modules are not."""
