"""convlet is compared with these models from other libraries."""
