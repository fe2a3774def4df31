//! Hashes, HMAC and AES for scripts. All take and give raw bytes.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::{U12, U16};
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, BlockSizeUser, KeyInit,
    KeyIvInit,
};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::Aead;
use hmac::{EagerHash, Hmac, Mac};
use mlua::{BString, Error, Lua, Result};
use sha2::Digest;
use subtle::ConstantTimeEq;

use crate::library::Module;
use crate::text::Input;

const MAX_RANDOM: usize = 1024;

pub(crate) fn install(lua: &Lua) -> Result<()> {
    let module = Module::new(lua, "crypto")?;
    add_hash::<md5::Md5>(&module, "md5")?;
    add_hash::<sha1::Sha1>(&module, "sha1")?;
    add_hash::<sha2::Sha256>(&module, "sha256")?;
    add_hash::<sha2::Sha512>(&module, "sha512")?;
    for (name, encrypts) in [("encrypt", true), ("decrypt", false)] {
        module.add(name, move |_, (mode, Input(key), iv, Input(data)): (String, _, Option<Input>, _)| {
            let cipher = match key.len() {
                16 => aes::<Aes128>,
                24 => aes::<Aes192>,
                32 => aes::<Aes256>,
                _ => return Err(Error::runtime("an AES key has 16, 24 or 32 bytes")),
            };
            let output =
                cipher(&mode.to_lowercase(), encrypts, &key, &iv.map(|iv| iv.0).unwrap_or_default(), data);
            let why =
                "AES failed: the mode is not cbc, cfb, ecb or gcm, or the IV or the data does not fit it";
            output.map(BString::from).ok_or_else(|| Error::runtime(why))
        })?;
    }
    module.add("equals", |_, (Input(one), Input(other))| Ok(bool::from(one.ct_eq(&other))))?.add(
        "random",
        |_, length: usize| {
            let mut bytes = vec![
                0;
                Some(length)
                    .filter(|&length| length <= MAX_RANDOM)
                    .ok_or_else(|| Error::runtime("ask for at most 1024 bytes"))?
            ];
            getrandom::fill(&mut bytes).map(|()| BString::from(bytes)).map_err(Error::runtime)
        },
    )?;
    Ok(())
}

fn add_hash<H: Digest + EagerHash>(module: &Module<'_>, name: &str) -> Result<()> {
    module.add(name, |lua, Input(data)| lua.create_string(H::digest(data)))?.add(
        &format!("hmac_{name}"),
        |lua, (Input(key), Input(data))| {
            lua.create_string(
                Hmac::<H>::new_from_slice(&key)
                    .map_err(Error::runtime)?
                    .chain_update(data)
                    .finalize()
                    .into_bytes(),
            )
        },
    )?;
    Ok(())
}

/// As Java's `AES/CBC/PKCS5Padding`, `AES/ECB/PKCS5Padding`, `AES/CFB/NoPadding` and `AES/GCM/NoPadding`.
fn aes<C>(mode: &str, encrypts: bool, key: &[u8], iv: &[u8], mut data: Vec<u8>) -> Option<Vec<u8>>
where
    C: BlockCipherEncrypt + BlockCipherDecrypt + BlockSizeUser<BlockSize = U16> + KeyInit,
{
    match (mode, encrypts) {
        ("cbc", true) => {
            Some(cbc::Encryptor::<C>::new_from_slices(key, iv).ok()?.encrypt_padded_vec::<Pkcs7>(&data))
        }
        ("cbc", false) => {
            cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(&data).ok()
        }
        ("ecb", true) => {
            Some(ecb::Encryptor::<C>::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(&data))
        }
        ("ecb", false) => {
            ecb::Decryptor::<C>::new_from_slice(key).ok()?.decrypt_padded_vec::<Pkcs7>(&data).ok()
        }
        ("cfb", true) => cfb_mode::Encryptor::<C>::new_from_slices(key, iv)
            .ok()
            .map(|cipher| cipher.encrypt(&mut data))
            .and(Some(data)),
        ("cfb", false) => cfb_mode::Decryptor::<C>::new_from_slices(key, iv)
            .ok()
            .map(|cipher| cipher.decrypt(&mut data))
            .and(Some(data)),
        ("gcm", true) => {
            AesGcm::<C, U12>::new_from_slice(key).ok()?.encrypt(iv.try_into().ok()?, data.as_slice()).ok()
        }
        ("gcm", false) => {
            AesGcm::<C, U12>::new_from_slice(key).ok()?.decrypt(iv.try_into().ok()?, data.as_slice()).ok()
        }
        _ => None,
    }
}
