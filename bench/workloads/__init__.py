"""The models and inputs that frit and its peers both run."""
