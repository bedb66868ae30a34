"""The browser page: its server, who may use it, and what the browser runs."""
