"""Build folders, and the native-kernel folder that d4r's runtime serves them from."""
