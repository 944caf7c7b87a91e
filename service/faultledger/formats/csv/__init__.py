"""Tables, as spreadsheets and people save them."""
