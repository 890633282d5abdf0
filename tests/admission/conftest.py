from tests.http.fixtures import any_api, api

__all__ = ["any_api", "api"]
