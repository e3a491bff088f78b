"""The saved model: `entries` says what is in it, and `npz` gets those to a file and back."""
