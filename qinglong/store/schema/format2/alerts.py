STATEMENTS = """
"""
