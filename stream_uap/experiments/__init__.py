"""The verbs: each takes a whole recording and picks the right split itself."""
