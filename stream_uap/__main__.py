from stream_uap.cli.main import console

if __name__ == "__main__":
    console()
