"""The arrays that models take and give: their types, special values and padding masks."""
