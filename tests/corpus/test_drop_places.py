from tests.support import prose, write


def test_files_of_the_same_name_are_told_apart(train):
    older_lines = prose(100)
    write("news/2023/a.txt", older_lines)
    write("news/2024/a.txt", [*prose(100, seed=1), older_lines[4]])
    [audit] = train("--data", "news")["metrics"]["corpus"]
    detail = audit["drop_details"]["exact duplicate"]
    assert detail["place"].endswith("2024/a.txt:101")
    assert detail["kept_place"].endswith("2023/a.txt:5")
