"""The main job: a Trial in, an Analysis out."""
